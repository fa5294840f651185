"""Fine-tuning: the job, and the two trainers."""
