name: teahouse
version: 1.0.0

inbox:
  retention: 7200
  retention@production: 86400

outbox:
  retention: 300
  batch: 50

mongodb:
  .: mongodb://localhost
  tea: mongodb://tea.example
  tea.pots: mongodb://pots.example
  tea.pots@production: mongodb://pots.production.example

amqp: amqp://localhost
amqp@production:
  context: amqp://broker.example
  sources:
    market: amqp://market.example
