# The name comes from the folder.
entity:
  properties:
    lines:
      $ref: lines.yaml

operations:
  place:
    forward: transit
    once: true
    query: false
    input:
      type: object
      properties:
        lines:
          $ref: lines.yaml
