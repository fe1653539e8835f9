"""Speed beside the peers, and how chatvault holds as a history grows."""
