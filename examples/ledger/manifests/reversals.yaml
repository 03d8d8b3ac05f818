namespace: ledger
name: reversals

entity:
  associated: true # a reversal has the id of its charge, so there is at most one
  properties:
    account: {type: string}
    cents: {type: integer, minimum: 1}
  required: [account, cents]

operations:
  grant:
    description: Reverses the charge on this line. The money and a new line follow a moment later.
    concurrency: retry
    once: 86400
    errors: [NOT_A_CHARGE, ALREADY_REVERSED]

events:
  granted:
