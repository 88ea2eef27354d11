"""Batch processing: source discovery, result naming, export and the job queue."""
