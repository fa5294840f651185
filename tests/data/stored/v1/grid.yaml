runs:
- paradigm: baseline
  models: [linear]
