"""Put on the import path of the Pythons that a test starts."""
