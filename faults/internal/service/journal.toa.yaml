namespace: bank
name: journal

entity:
  associated: true
  properties:
    moves: { type: array }

operations:
  note:
    once: 86400
    concurrency: retry

receivers:
  bank.accounts.changed: note
