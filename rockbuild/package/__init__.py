"""From a finished tree to tarballs, debs, rpms and wheels, and the documents that go with them."""
