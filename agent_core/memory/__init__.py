"""What an agent remembers about each user."""
