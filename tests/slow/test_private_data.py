"""Each experiment runs on a user's own files, and publishes none of their text or ids."""

import pytest
from test_lengths import CASES
from test_privacy import check_private, marked_files  # noqa: F401 (a fixture)


@pytest.mark.usefixtures("no_kernel", "marked_files")
@pytest.mark.parametrize("experiment", CASES)
def test_it_stays_private(experiment):
    check_private(experiment)
