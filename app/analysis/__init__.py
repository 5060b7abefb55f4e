"""Joins the readers to the models. The API, the worker and the commands all go through here."""
