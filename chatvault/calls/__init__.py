"""What a tool call does to files, and when two commands are the same. Readers, labels and answers all ask here."""
