# Each quarter: fetch, refresh, verify, publish. It does nothing until a maintainer has published a first release and
# set the repository variable MADE_REPO (OWNER/NAME on the Hub) and the secret HF_TOKEN (with write access).
name: Quarterly release

on:
  schedule:
    # Six weeks into a quarter, by when openFDA should have exported the one before.
    - cron: "17 4 15 2,5,8,11 *"
    # Twice a month, for the keep-alive job alone.
    - cron: "17 4 5,20 * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # GitHub disables a public repository's schedules after 60 days without activity, and a quarter has 91.
  # Enabling the workflow starts that count again.
  keep-alive:
    if: vars.MADE_REPO != ''
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      actions: write
    steps:
      - name: Keep the schedule enabled
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh api --method PUT "repos/$GITHUB_REPOSITORY/actions/workflows/refresh.yml/enable"

  refresh:
    if: vars.MADE_REPO != '' && github.event.schedule != '17 4 5,20 * *'
    concurrency: quarterly-release
    runs-on: ubuntu-latest
    timeout-minutes: 350
    env:
      MADE_REPO: ${{ vars.MADE_REPO }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install PyTorch for the CPU
        # The default build brings gigabytes of CUDA libraries, and the runner has no GPU.
        run: >-
          pip install --no-cache-dir --constraint constraints.txt --no-deps
          --index-url https://download.pytorch.org/whl/cpu torch
      - name: Install
        # The extra is for a release that was thinned with a sentence-transformers model.
        run: pip install --no-cache-dir --constraint constraints.txt ".[embed]"
      - name: Fetch the last two quarters
        run: made fetch --from "$(date --date '6 months ago' +%F)" --out dumps
      - name: Refresh
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: made refresh dumps --dataset "hf://$MADE_REPO" --out made
      - name: Verify
        run: made verify made
      - name: Publish
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        # --public allows a public repository; it never makes a private one public.
        run: made publish "$MADE_REPO" --public
