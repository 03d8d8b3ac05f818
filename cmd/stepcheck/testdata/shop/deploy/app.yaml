name: app
entity: {}
operations:
  own: &steps { once: true, steps: true }
  declared: *steps
  keyed: *steps
  unkeyed: *steps
  across: *steps
  late: *steps
  plain: { once: true }
