"""What ran when: recording it, summing it up, drawing it and saving it."""
