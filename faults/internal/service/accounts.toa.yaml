namespace: bank
name: accounts

entity:
  associated: true
  properties:
    balance: { type: integer, minimum: 0 }
    sum: { type: integer }
    label: { type: integer }
    topUps: { type: integer }
    moves: { type: array }
  blank: { balance: 0, sum: 0, label: 0 }

operations:
  add: &add
    once: 86400
    concurrency: retry
    errors: [INSUFFICIENT_FUNDS]
  addOrLose: { <<: *add, concurrency: none }
  open: { once: 86400 }
  label: { once: 86400 }
  chain: { once: 86400 }
  transfer: { <<: *add, once: false }
  pay: { <<: *add, steps: true }
  payUnkeyed: { <<: *add, steps: true }

events:
  changed:
