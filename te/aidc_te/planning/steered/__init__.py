"""Planning where switches match by destination only, run their own routing, or take no pins."""
