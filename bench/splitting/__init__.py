"""What splitting prefill from decoding gains."""
