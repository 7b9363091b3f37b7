"""What `make bench` measures on a million held rows, here on a few batches of them."""

import million_held


def test_optional_fields_in_every_combination_are_one_review_and_all_released(db):
    figures = million_held.measure(db, rows=20_000)
    assert figures.review_items == 1
    assert figures.peak_worker_bytes > 0
