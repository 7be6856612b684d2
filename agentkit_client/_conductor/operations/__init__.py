"""Looking after a server's runs: finding them, scheduling them and explaining them."""
