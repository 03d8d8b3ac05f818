namespace: tea
name: pots

entity:
  associated: true
  properties:
    balance: &cents
      type: integer
      minimum: 0
    owner:
      type: string
      maxLength: 64
    brewed:
      type: string
      format: date-time
      nullable: true
    rinsed:
      type: integer
      format: epoch-millis
  required: [balance]
  blank:
    balance: 0
    owner: Zoë

operations:
  charge: &charge
    description: Takes money from a pot.
    concurrency: retry
    once: 86400 # a client may retry for a day
    input:
      type: object
      properties:
        cents: *cents
        currency:
          enum: [EUR, USD]
          default: EUR
      required: [cents]
    errors:
      - INSUFFICIENT_FUNDS
  refund:
    <<: *charge
    concurrency: none
    once: true
    steps: true
  tip:
    forward: charge
    query: true
  assign:
    once: true
  quote:
    type: computation
    scope: none
    output:
      type: number

events:
  charged:

receivers:
  tea.orders.placed: charge
  tea.orders.cancelled:
    operation: refund

exposition:
  /:id:
    POST: charge

configuration@staging:
  verbose: true
