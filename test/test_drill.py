"""The drill, at a size that suits every run of the suite."""

import drill


def test_the_drill_ends_with_a_clean_table_and_counts_that_add_up(new_cluster):
    *_, counts = drill.run(new_cluster(), 32_000)
    assert counts.startswith("received 32,000, clean 14,400, ")
