"""Kills, freezes and restarts real peers at random, and checks that every promise holds."""
