"""What turns the definition of an addon into API objects."""
