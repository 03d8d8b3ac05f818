namespace: ledger
name: accounts

entity:
  associated: true
  properties:
    balance: {type: integer, minimum: 0}
  required: [balance]
  blank: {balance: 0}

operations:
  deposit:
    description: Adds money to an account, and opens it if need be.
    concurrency: retry
    once: 86400 # a client may retry for a day
    input: &amount
      type: object
      properties:
        cents: {type: integer, minimum: 1, maximum: 1000000000000}
      required: [cents]
    output: &balance
      type: object
      properties:
        balance: {type: integer}
    errors: [BALANCE_LIMIT]
  charge:
    description: Takes money from an account.
    concurrency: retry
    once: 86400
    input: *amount
    output: *balance
    errors: [INSUFFICIENT_FUNDS]
  refund:
    concurrency: retry
    once: 2592000 # 30 days: longer than an event waits for a broker or an operator
    input: *amount
  balance:
    description: Answers an account's balance.
    output: *balance

events:
  moved:

receivers:
  ledger.reversals.granted: refund
