"""tokio's work-stealing scheduler. It runs jobs and knows nothing of asyncio."""
