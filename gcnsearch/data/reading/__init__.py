"""Reading source data: file discovery, parsing, joint identification, person tracking and labelling."""
