"""What the Hub says when it refuses reaches the user."""

import pytest
from huggingface_hub import DatasetCard

from tests.helpers import contents


@pytest.mark.parametrize(
    ("path", "reply", "words"),
    [
        ("/commit/", ({"error": "Private repository storage limit reached"}, 403), ["403", "storage limit reached"]),
        ("/repos/create", ({"error": "Invalid credentials"}, 401), ["Invalid credentials", "token may write"]),
        ("validate-yaml", ({"errors": [{"message": '"license" is unknown'}]}, 400), ['"license" is unknown']),
    ],
)
def test_a_refused_upload_keeps_its_reason(made, online, release, path, reply, words):
    online.refusals[path] = reply
    outcome = made("publish", "me/made", "--dataset", release.dataset)
    outcome.refused(*words)
    assert ("token" in outcome.err) == (reply[1] == 401)
    assert online.token not in outcome.err


def test_a_refused_download_keeps_its_reason(made, online):
    online.refusals["lab/made"] = ({"error": "Your request to access it is awaiting a review"}, 403)
    made("verify", "hf://lab/made").refused("403", "awaiting a review")


def test_a_dry_run_needs_no_folder_and_lists_what_would_go_up(made, release):
    listing = made("publish", "me/made", "--dataset", release.dataset, "--dry-run").out
    assert not contents(".")
    assert made("publish", "me/made", "--dataset", release.dataset, "--dry-run", "--out", "preview").status == 0
    assert listing.count(" bytes ") == len(contents("preview"))
    assert "README.md" in listing


def test_a_datasets_card_names_its_licence(release):
    card = DatasetCard.load(release.dataset / "README.md")
    assert card.data.license == "other"
    assert card.data.license_name
