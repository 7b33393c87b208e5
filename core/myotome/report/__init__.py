"""Tables, workbook, figures and the HTML report."""
