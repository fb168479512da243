"""What people read: tables, figures, the HTML report and MLflow."""
