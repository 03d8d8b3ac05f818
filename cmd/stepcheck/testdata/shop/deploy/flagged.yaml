name: pots
entity: {}
operations:
  flaggedSteps: { once: true, steps: true }
  flaggedPlain: { once: true }
