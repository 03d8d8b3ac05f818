namespace: tea
name: pots

entity:
  associated: true # a pot exists from its first use
  properties:
    balance: { type: integer, minimum: 0 }
  blank:
    balance: 10000

operations:
  charge:
    once: true
    concurrency: retry
    errors: [INSUFFICIENT_FUNDS]
    input: &amount
      type: object
      properties:
        cents: { type: integer, minimum: 1 }
      required: [cents]

  # Charges the till and keeps the money, so it calls a `once` operation and must not be retried.
  refill:
    once: true
    concurrency: none
    errors: [INSUFFICIENT_FUNDS]
    input: *amount
