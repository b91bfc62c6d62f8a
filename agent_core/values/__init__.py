"""The data that runs take, store and give. Every other folder may use these."""
