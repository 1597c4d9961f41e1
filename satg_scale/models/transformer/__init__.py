"""The transformer head. Only `schedule` may be imported without the seconds that torch takes."""
