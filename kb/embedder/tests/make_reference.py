"""Writes reference.json: what sentence-transformers makes of a few texts."""

import json
from pathlib import Path

from sentence_transformers import SentenceTransformer

TEXTS: list[str] = [
    "The loop reads holders.length from storage on every pass.",
    "The loop reads payees.length from storage on every pass.",
    "  require(balanceOf[msg.sender] >= amount);\r\n\tunchecked { x -= 0xFF; } ",
    "Größe des Speichers: 存储槽 ⛽ naïve CAFÉ",
    "",
    "Each further read costs one hundred gas, and this text runs past the limit. " * 30,
]


def main() -> None:
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    rows = [
        json.dumps([text, [round(float(value), 7) for value in vector]], separators=(",", ":"))
        for text, vector in zip(TEXTS, model.encode(TEXTS), strict=True)
    ]
    Path(__file__).with_name("reference.json").write_text("[\n" + ",\n".join(rows) + "\n]\n")


if __name__ == "__main__":
    main()
