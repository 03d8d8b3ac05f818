name: pots
entity: {}
operations:
  declared: { once: true, steps: true }
  plain: { once: true }
