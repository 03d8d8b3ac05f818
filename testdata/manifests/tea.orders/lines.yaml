type: array
items:
  type: object
  properties:
    sku: { type: string, minLength: 3 }
  required: [sku]
