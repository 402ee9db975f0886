"""Building a corpus from human texts and language models, and grading one."""
