"""Recognition with bags of regions."""
