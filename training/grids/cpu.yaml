# Every paradigm with small models. On a few thousand reports and two cores it takes about an hour.
seeds: [0]
runs:
  - paradigm: baseline
    models: [stack]
    seeds: [0, 1, 2]
  - paradigm: baseline
    models: [linear]
  - paradigm: discriminative
    recipes: [cpu]
  - paradigm: generative
    recipes: [cpu]
  - paradigm: prompting
    recipes: [cpu]
