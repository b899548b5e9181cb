"""What both audits share: models, records, threats, statistics and files."""
