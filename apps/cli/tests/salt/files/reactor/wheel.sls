forget:
  wheel.key.delete:
    - match: stranger
