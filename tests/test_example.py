import sys
from pathlib import Path

import httpx

from benchmarks.load import serving

EXAMPLE = Path(__file__).parents[1] / "examples" / "toy_transformer.py"


def test_the_toy_transformer_trains_exports_and_serves(tmp_path):
    text = "The small cat has seen the red house. The woman has heard the child."
    with serving([sys.executable, EXAMPLE, tmp_path]) as server:
        answer = httpx.post(f"{server.url}/translate", data={"q": text, "target": "de"}).json()
    assert answer["translatedText"] == (
        "Die kleine Katze hat das rote Haus gesehen. Die Frau hat das Kind gehört."
    )
