namespace: ledger
name: journal

entity:
  associated: true # a line has the id of its event
  properties:
    account: {type: string}
    sequence: {type: integer, minimum: 1}
    kind: {enum: [deposit, charge, reversal]}
    cents: {type: integer, minimum: 1}
    balance: {type: integer}
    reverses: {type: string}
  required: [account, sequence, kind, cents, balance]

operations:
  write:
    concurrency: retry
    once: true
  read:
    description: Answers one line of the journal.
  list:
    description: Lists an account's journal, oldest line first. Page through it with ?after=SEQUENCE and ?limit=N.

receivers:
  ledger.accounts.moved: write
