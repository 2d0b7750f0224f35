"""What recovery rests on: state files, their store, the journal and the binding."""
