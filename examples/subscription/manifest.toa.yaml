namespace: billing
name: accounts

entity:
  associated: true
  properties:
    plan: {type: string}
    subscription: {type: string}
    since: {type: string, format: date-time}

operations:
  subscribe:
    once: true
    steps: true
    concurrency: retry
    errors: [ALREADY_SUBSCRIBED, CARD_DECLINED]
    input:
      type: object
      required: [email, card, plan]
      properties:
        email: {type: string, minLength: 3}
        card: {type: string, minLength: 1}
        plan: {type: string, enum: [monthly, yearly]}
