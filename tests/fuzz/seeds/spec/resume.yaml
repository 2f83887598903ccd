audit: resume
reference: cnn-bf16
kill_after: [3, 7]
resume_args: --resume {checkpoint}
