name: late
entity: {}
operations:
  reserve: { errors: [POOR] }
  count: { once: true }
