"""The outcome models of a study, as a job of the kind `outcomes` reports them."""
