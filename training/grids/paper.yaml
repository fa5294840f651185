# The paper's 27 models, and the CPU model. It needs a cluster, and the last entry's hosted models are paid for:
# start with --dry-run. The three seeds are our choice.
seeds: [0, 1, 2]
runs:
  - paradigm: baseline
  - paradigm: discriminative
    recipes: [ettin-150m, ettin-400m, ettin-1b, llama-3.2-1b]
  - paradigm: discriminative
    recipes: [llama-3.2-3b, llama-3.1-8b]
    hardware: fsdp
  - paradigm: generative
    recipes: [ettin-400m, ettin-1b, llama-3.2-1b]
  - paradigm: generative
    recipes: [llama-3.2-3b, llama-3.1-8b, llama-3.1-70b] # the last needs several nodes: see launch.slurm
    hardware: fsdp
  # Answers are greedy, so one seed will do. Each open model needs its server running: see its recipe.
  - paradigm: prompting
    seeds: [0]
    settings: {num_samples: 5}
    recipes:
      - llama-3.1-8b-instruct
      - llama-3.1-70b-instruct
      - qwen3-4b-instruct
      - qwen3-30b-a3b-instruct
      - qwen3-235b-a22b-instruct
      - kimi-k2-instruct
      - llama-3.3-nemotron-49b
      - qwen3-4b-thinking
      - qwen3-30b-a3b-thinking
      - qwen3-235b-a22b-thinking
      - deepseek-r1-0528
      - glm-4.5-air
      - gpt-oss-120b
  - paradigm: prompting
    seeds: [0]
    recipes: [gpt-4.1, gpt-5]
