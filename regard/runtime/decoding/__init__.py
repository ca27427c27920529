"""Tokens in, tokens out: greedy and beam search over a continuously batched decoder."""
