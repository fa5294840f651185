# Paid: see the tokens with --dry_run first.
# The shots and the embedder are the paper's; the limit on new tokens is ours.
model: gpt-4.1
base_url: https://api.openai.com/v1
shots: 10
embedder: NeuML/bioclinical-modernbert-base-embeddings
max_new_tokens: 512
