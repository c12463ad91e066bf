select conversation, a.name as subject, b.name as detail
from firsts a join firsts b using (conversation)
where a.step < b.step and b.step < 30
