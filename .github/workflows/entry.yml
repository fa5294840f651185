# Scores the entries that a pull request adds to board/. It has no secret, and the pull request's files are only read:
# the code that reads them is the base branch's.
name: Leaderboard entry

on:
  pull_request:
    paths:
      - "board/**"

permissions:
  contents: read

env:
  # The public dataset, as OWNER/NAME on the Hub. It is written here because GitHub gives a pull request from a fork
  # none of the repository's variables.
  MADE_REPO: ""

jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - name: Require a dataset
        if: env.MADE_REPO == ''
        run: |
          echo "A maintainer must set MADE_REPO in .github/workflows/entry.yml."
          exit 1
      - name: Check out the pull request, merged into its base
        uses: actions/checkout@v5
        with:
          path: proposed
          fetch-depth: 2
          persist-credentials: false
      - name: Check out that base
        # The merge's first parent, so that entries which were accepted meanwhile are on both sides.
        run: git -C proposed worktree add --detach ../accepted HEAD^1
      - name: Require that nothing but the board changes
        run: git -C proposed diff --exit-code --name-only HEAD^1 HEAD -- . ':(exclude)board'
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: pip install --no-cache-dir --constraint accepted/constraints.txt ./accepted
      - name: Score the new entries again
        run: made leaderboard verify --board proposed/board --against accepted/board --dataset "hf://$MADE_REPO"
